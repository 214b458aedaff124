# docker compose up                              the gateway, with the settings in .env
# docker compose up demo                         the gateway on its built-in simulator
# docker compose --profile monitoring up         the gateway, with Grafana at http://127.0.0.1:3000
x-gateway: &gateway
  ports: ["127.0.0.1:8000:8000"]
  environment:
    HOST: 0.0.0.0
    PORT: "8000"
    SNOWGATE_METRICS_PORT: "9464"
    # With an address set, other host names are refused, which keeps web pages from reaching the port.
    SNOWGATE_PUBLIC_URL: ${SNOWGATE_PUBLIC_URL:-http://127.0.0.1:8000}
  read_only: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  stop_grace_period: 70s

services:
  snowgate:
    <<: *gateway
    build: .
    env_file: [{ path: .env, required: false }]
    restart: unless-stopped

  demo:
    <<: *gateway
    build: { context: ., target: demo }
    profiles: [demo]

  prometheus:
    image: prom/prometheus:v3.5.0
    profiles: [monitoring]
    ports: ["127.0.0.1:9090:9090"]
    volumes: ["./deploy/monitoring:/etc/prometheus:ro"]

  grafana:
    image: grafana/grafana:12.1.0
    profiles: [monitoring]
    ports: ["127.0.0.1:3000:3000"]
    environment:
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/snowgate/dashboard.json
    volumes:
      - ./deploy/monitoring/dashboard.json:/etc/snowgate/dashboard.json:ro
      - ./deploy/monitoring/grafana-datasource.yml:/etc/grafana/provisioning/datasources/prometheus.yml:ro
