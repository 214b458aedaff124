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

@description('The vault secret that holds the rediss:// address of your Valkey. Without it, several replicas get a small one of their own.')
param valkeyVaultEntry string = ''

@description('The image of that small Valkey.')
param valkeyImage string = 'docker.io/valkey/valkey:8.1-alpine'

@description('The most requests that the whole deployment has open at the instance. One node of an instance usually has threads and a queue for about 54.')
@minValue(1)
param upstreamConcurrency int = 48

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
  // A new revision starts its fewest replicas before the old one stops.
  SNOWGATE_UPSTREAM_CONCURRENCY: max(1, upstreamConcurrency / (maxReplicas + minReplicas))
})

var hasOwnValkey = maxReplicas > 1 && empty(valkeyVaultEntry) && !contains(vaultSettings, 'SNOWGATE_VALKEY_URL')
var valkeyName = 'valkey-${uniqueString(name)}'
// Secret, and the same at each deployment.
var valkeyPassword = guid(logs.listKeys().primarySharedKey, 'valkey')

resource valkey 'Microsoft.App/containerApps@2024-03-01' = if (hasOwnValkey) {
  name: valkeyName
  location: location
  properties: {
    environmentId: appEnvironment.id
    configuration: {
      ingress: { external: false, transport: 'tcp', targetPort: 6379, exposedPort: 6379 }
      secrets: [{ name: 'password', value: valkeyPassword }]
    }
    template: {
      containers: [
        {
          name: 'valkey'
          image: valkeyImage
          command: ['sh', '-c']
          args: [
            'exec valkey-server --requirepass "$PASSWORD" --save "" --maxmemory 64mb --maxmemory-policy volatile-lru'
          ]
          env: [{ name: 'PASSWORD', secretRef: 'password' }]
          resources: { cpu: json('0.25'), memory: '0.5Gi' }
        }
      ]
      scale: { minReplicas: 1, maxReplicas: 1 }
    }
  }
}

var secretSettings = union(vaultSettings, empty(valkeyVaultEntry) ? {} : { SNOWGATE_VALKEY_URL: valkeyVaultEntry })

resource app 'Microsoft.App/containerApps@2024-03-01' = {
  name: name
  location: location
  dependsOn: [pullImages, readSecrets, valkey]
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
      secrets: concat(
        map(items(secretSettings), secret => {
          name: toLower(secret.value)
          keyVaultUrl: 'https://${keyVaultName}${environment().suffixes.keyvaultDns}/secrets/${secret.value}'
          identity: identity.id
        }),
        hasOwnValkey ? [{ name: 'own-valkey-url', value: 'redis://:${valkeyPassword}@${valkeyName}:6379' }] : []
      )
    }
    template: {
      terminationGracePeriodSeconds: drainDelay + 2 * callTimeout + 10
      containers: [
        {
          name: 'snowgate'
          image: '${registry.properties.loginServer}/${image}'
          resources: { cpu: json('0.25'), memory: '0.5Gi' }
          env: concat(
            map(items(plainSettings), setting => { name: setting.key, value: string(setting.value) }),
            map(items(secretSettings), secret => { name: secret.key, secretRef: toLower(secret.value) }),
            hasOwnValkey ? [{ name: 'SNOWGATE_VALKEY_URL', secretRef: 'own-valkey-url' }] : []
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
