# Build it from the pipeline's folder. Not built by Lenscast's tests: see README.md.
FROM python:3.12-slim
COPY deploy/requirements.txt deploy/lenscast-*.whl /tmp/install/
RUN pip install --no-cache-dir -r /tmp/install/requirements.txt \
 && pip install --no-cache-dir --no-deps /tmp/install/lenscast-*.whl
COPY --chown=65534 . /pipeline
USER 65534
EXPOSE {{ container_port }}
ENTRYPOINT {{ (["lenscast", "serve", "/pipeline/pipeline.toml", "--host", "0.0.0.0", "--port", container_port | string] + options) | tojson }}
