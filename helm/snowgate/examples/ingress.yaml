image:
  repository: registry.example.com/snowgate
instanceUrl: https://example.service-now.com
publicUrl: https://mcp.example.com
ingress:
  enabled: true
  className: nginx
  tlsSecret: mcp-example-com
