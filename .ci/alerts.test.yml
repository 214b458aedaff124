rule_files: [../deploy/monitoring/alerts.yml]
tests:
  - name: a healthy gateway whose callers make mistakes
    interval: 1m
    input_series:
      - { series: 'up{job="snowgate"}', values: 1x40 }
      - series: mcp_server_operation_duration_seconds_count{mcp_method_name="tools/call",snowgate_error_code="E_ACL"}
        values: 0+100x40
      - { series: 'snowgate_upstream_request_duration_seconds_count{http_response_status_code="200"}', values: 0+100x40 }
    promql_expr_test:
      - { expr: ALERTS, eval_time: 30m, exp_samples: [] }

  - name: everything goes wrong
    interval: 1m
    input_series:
      - { series: 'up{job="snowgate"}', values: 0x40 }
      - series: mcp_server_operation_duration_seconds_count{mcp_method_name="tools/call",snowgate_error_code="E_TIMEOUT"}
        values: 0+100x40
      - series: mcp_server_operation_duration_seconds_count{mcp_method_name="tools/call",snowgate_error_code="E_OUTCOME_UNKNOWN"}
        values: _x28 1x12
      - { series: 'snowgate_upstream_request_duration_seconds_count{http_response_status_code="429"}', values: 0+100x40 }
      - { series: 'snowgate_upstream_request_duration_seconds_bucket{le="10"}', values: 0+100x40 }
      - { series: 'snowgate_upstream_request_duration_seconds_bucket{le="+Inf"}', values: 0+100x40 }
      - { series: 'snowgate_refusals_total{reason="overload"}', values: 0+100x40 }
      - { series: 'snowgate_refusals_total{reason="rate_limit"}', values: 0+100x40 }
      - { series: snowgate_valkey_up, values: 0x40 }
      - { series: snowgate_log_dropped_total, values: 0+100x40 }
    promql_expr_test:
      - expr: count(ALERTS{alertstate="firing"})
        eval_time: 30m
        exp_samples: [{ value: 9 }]
