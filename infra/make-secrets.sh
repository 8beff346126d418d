#!/bin/sh
# Writes .env for docker-compose.yml, and client.env for those who submit jobs, into a folder: by default this one.
set -euC
cd "${1:-.}"
umask 077
if [ -e .env ] || [ -e client.env ]; then
    echo "There are secrets here already, and the stack's volumes may depend on them. Nothing was changed." >&2
    exit 1
fi
random() { od -An -N"$1" -tx1 /dev/urandom | tr -d ' \n'; }
key=$(random 10) secret=$(random 20) token=$(random 32)

# Named apart from the usual variables, which Compose would take from your shell in their place.
cat > .env <<END
AWS_ACCESS_KEY_ID_OF_STACK=$key
AWS_SECRET_ACCESS_KEY_OF_STACK=$secret
POSTGRES_PASSWORD_OF_STACK=$(random 20)
RAY_AUTH_TOKEN_OF_STACK=$token
END
cat > client.env <<END
export AWS_ACCESS_KEY_ID=$key
export AWS_SECRET_ACCESS_KEY=$secret
export AWS_DEFAULT_REGION=us-east-1
export AWS_ENDPOINT_URL=http://127.0.0.1:8333
export LIGHTDET_STORE=s3://lightdet/store
export MLFLOW_TRACKING_URI=http://127.0.0.1:5000
export RAY_ADDRESS=http://127.0.0.1:8265
export RAY_AUTH_MODE=token
export RAY_AUTH_TOKEN=$token
END
echo "Next: docker compose up -d --build --wait && . ./client.env && lightdet-platform doctor"
