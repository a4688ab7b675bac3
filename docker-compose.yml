# Three sharded nodes. `make compose` creates the secrets and starts them: see docs/deployment.md.
name: flotilla

x-node: &node
  image: flotilla:local
  pull_policy: never
  restart: unless-stopped
  read_only: true
  cap_drop: [ALL]
  security_opt: [no-new-privileges:true]
  secrets: [password, cluster-secret]
  networks:
    default:
      aliases: [flotilla] # any node

x-settings: &settings
  FLOTILLA_JOIN: flotilla-1:6379,flotilla-2:6379,flotilla-3:6379
  FLOTILLA_CLUSTER_ENABLED: "yes"
  FLOTILLA_GATEWAY_PORT: 6380
  FLOTILLA_HTTP_PORT: 8080
  FLOTILLA_REQUIREPASS_FILE: /run/secrets/password
  FLOTILLA_CLUSTER_SECRET_FILE: /run/secrets/cluster-secret

services:
  flotilla-1:
    <<: *node
    build: {context: ., dockerfile: deploy/Dockerfile} # for all three
    environment:
      <<: *settings
      FLOTILLA_CLUSTER_ANNOUNCE_IP: flotilla-1
      FLOTILLA_PUBLISHED_ADDRESS: 127.0.0.1:7001
    ports: ["127.0.0.1:7001:7001", "127.0.0.1:7101:6380", "127.0.0.1:7201:8080"]
    volumes: ["data-1:/data"]

  flotilla-2:
    <<: *node
    environment:
      <<: *settings
      FLOTILLA_CLUSTER_ANNOUNCE_IP: flotilla-2
      FLOTILLA_PUBLISHED_ADDRESS: 127.0.0.1:7002
    ports: ["127.0.0.1:7002:7002", "127.0.0.1:7102:6380", "127.0.0.1:7202:8080"]
    volumes: ["data-2:/data"]

  flotilla-3:
    <<: *node
    environment:
      <<: *settings
      FLOTILLA_CLUSTER_ANNOUNCE_IP: flotilla-3
      FLOTILLA_PUBLISHED_ADDRESS: 127.0.0.1:7003
    ports: ["127.0.0.1:7003:7003", "127.0.0.1:7103:6380", "127.0.0.1:7203:8080"]
    volumes: ["data-3:/data"]

volumes:
  data-1:
  data-2:
  data-3:

secrets:
  password:
    file: .secrets/password
  cluster-secret:
    file: .secrets/cluster-secret
