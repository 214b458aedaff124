metadata description = 'Snowgate on Azure Container Apps. The commands are in docs/DEPLOYMENT.md.'

@description('Names the app, and prefixes its environment, identity and log workspace.')
@minLength(3)
@maxLength(32)
param name string = 'snowgate'

param location string = resourceGroup().location

@description('A container registry in this resource group.')
param registryName string

@description('The image in that registry.')
param image string = 'snowgate:0.1.0'

@description('The ServiceNow instance, such as https://example.service-now.com.')
param instanceUrl string

@description('The address that clients use, if a custom domain or a proxy stands in front.')
param publicUrl string = ''

@description('Custom domains with their certificates. A deployment removes any binding that is not listed here.')
param customDomains array = []

@description('Other settings of docs/configuration.md, such as { SNOWGATE_TOOLSETS: \'itsm,desk\' }.')
param settings object = {}

@description('A key vault in this resource group that uses Azure RBAC. Needed for `vaultSettings`.')
param keyVaultName string = ''

@description('Settings read from the key vault, each with its secret\'s name, such as { SNOWGATE_KEYS: \'snowgate-keys\' }.')
param vaultSettings object = {}

@description('For the browser toolset over several replicas: the vault secret that holds your Valkey\'s rediss:// address. Also needs SNOWGATE_KEYS.')
param valkeyVaultEntry string = ''

@description('Seconds that one call may take. A write may take twice that, and the ingress gives up at 240.')
@minValue(1)
@maxValue(115)
param callTimeout int = 30

@description('At least 1: a cold start would use up the time that clients allow for signing in.')
@minValue(1)
param minReplicas int = 2

@minValue(1)
param maxReplicas int = 4

var port = 8000
var drainDelay = 5
var acrPull = '7f951dda-4ed3-4680-a7ca-43fe172d538d'
var keyVaultSecretsUser = '4633458b-17de-408a-b874-0445c86b69e6'

resource registry 'Microsoft.ContainerRegistry/registries@2023-07-01' existing = {
  name: registryName
}

resource vault 'Microsoft.KeyVault/vaults@2023-07-01' existing = {
  // Resource Manager evaluates the name even where nothing uses it, and refuses an empty one.
  name: empty(keyVaultName) ? 'none' : keyVaultName
}

resource identity 'Microsoft.ManagedIdentity/userAssignedIdentities@2023-01-31' = {
  name: '${name}-identity'
  location: location
}

resource pullImages 'Microsoft.Authorization/roleAssignments@2022-04-01' = {
  name: guid(registry.id, identity.id, acrPull)
  scope: registry
  properties: {
    principalId: identity.properties.principalId
    principalType: 'ServicePrincipal'
    roleDefinitionId: subscriptionResourceId('Microsoft.Authorization/roleDefinitions', acrPull)
  }
}

resource readSecrets 'Microsoft.Authorization/roleAssignments@2022-04-01' = if (!empty(keyVaultName)) {
  name: guid(vault.id, identity.id, keyVaultSecretsUser)
  scope: vault
  properties: {
    principalId: identity.properties.principalId
    principalType: 'ServicePrincipal'
    roleDefinitionId: subscriptionResourceId('Microsoft.Authorization/roleDefinitions', keyVaultSecretsUser)
  }
}

resource logs 'Microsoft.OperationalInsights/workspaces@2023-09-01' = {
  name: '${name}-logs'
  location: location
  properties: {
    sku: { name: 'PerGB2018' }
    retentionInDays: 90
  }
}

resource appEnvironment 'Microsoft.App/managedEnvironments@2024-03-01' = {
  name: '${name}-environment'
  location: location
  properties: {
    appLogsConfiguration: {
      destination: 'log-analytics'
      logAnalyticsConfiguration: {
        customerId: logs.properties.customerId
        sharedKey: logs.listKeys().primarySharedKey
      }
    }
  }
}

var url = empty(publicUrl) ? 'https://${name}.${appEnvironment.properties.defaultDomain}' : publicUrl

var plainSettings = union(settings, {
  SERVICENOW_INSTANCE_URL: instanceUrl
  SNOWGATE_PUBLIC_URL: url
  SNOWGATE_CALL_TIMEOUT: callTimeout
  SNOWGATE_DRAIN_DELAY: drainDelay
})

var secretSettings = union(vaultSettings, empty(valkeyVaultEntry) ? {} : { SNOWGATE_VALKEY_URL: valkeyVaultEntry })

resource app 'Microsoft.App/containerApps@2024-03-01' = {
  name: name
  location: location
  dependsOn: [pullImages, readSecrets]
  identity: {
    type: 'UserAssigned'
    userAssignedIdentities: { '${identity.id}': {} }
  }
  properties: {
    environmentId: appEnvironment.id
    configuration: {
      ingress: {
        external: true
        targetPort: port
        allowInsecure: false
        customDomains: customDomains
      }
      registries: [{ server: registry.properties.loginServer, identity: identity.id }]
      secrets: [
        for secret in items(secretSettings): {
          name: toLower(secret.value)
          keyVaultUrl: 'https://${keyVaultName}${environment().suffixes.keyvaultDns}/secrets/${secret.value}'
          identity: identity.id
        }
      ]
    }
    template: {
      terminationGracePeriodSeconds: drainDelay + 2 * callTimeout + 5
      containers: [
        {
          name: 'snowgate'
          image: '${registry.properties.loginServer}/${image}'
          resources: { cpu: json('0.25'), memory: '0.5Gi' }
          env: concat(
            map(items(plainSettings), setting => { name: setting.key, value: string(setting.value) }),
            map(items(secretSettings), secret => { name: secret.key, secretRef: toLower(secret.value) })
          )
          probes: [
            { type: 'Startup', httpGet: { path: '/health', port: port }, periodSeconds: 2, failureThreshold: 10 }
            { type: 'Liveness', httpGet: { path: '/health', port: port }, periodSeconds: 10, timeoutSeconds: 3 }
            { type: 'Readiness', httpGet: { path: '/ready', port: port }, periodSeconds: 2, failureThreshold: 2 }
          ]
        }
      ]
      scale: {
        minReplicas: minReplicas
        maxReplicas: maxReplicas
        rules: [{ name: 'http', http: { metadata: { concurrentRequests: '100' } } }]
      }
    }
  }
}

@description('The address to give to MCP clients.')
output mcpUrl string = uri(url, '/mcp')
