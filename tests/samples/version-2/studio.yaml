providers:
  lab:
    baseUrl: http://127.0.0.1:40717/v1
    api: chat
    free: true
