services:
  web:
    environment:
      spring.profile: local
    restart: !reset null
