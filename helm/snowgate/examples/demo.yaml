image:
  repository: registry.example.com/snowgate
demo: true
