using 'main.bicep'

param registryName = 'exampleregistry'
param instanceUrl = 'https://example.service-now.com'
param settings = { SNOWGATE_TOOLSETS: 'itsm' }
param keyVaultName = 'example-vault'
param vaultSettings = { SNOWGATE_KEYS: 'snowgate-keys' }
