apiVersion: v2
name: snowgate
description: A stateless MCP gateway to ServiceNow that acts as the signed-in user
type: application
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.27.0-0"
keywords: [mcp, servicenow, copilot-studio]
