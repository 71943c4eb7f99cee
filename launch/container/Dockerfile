# One image launches a build, serves as a Dataflow or Flink worker, and is a Flex Template.
#   docker build -f launch/container/Dockerfile -t sysmill .
FROM python:3.11-slim-bookworm

# The same version as apache-beam in constraints.txt.
COPY --from=apache/beam_python3.11_sdk:2.77.0 /opt/apache/beam /opt/apache/beam
COPY --from=gcr.io/dataflow-templates-base/python311-template-launcher-base:latest \
    /opt/google/dataflow/python_template_launcher /opt/google/dataflow/python_template_launcher

RUN apt-get update \
    && apt-get install -y --no-install-recommends clang-22 \
    && rm -rf /var/lib/apt/lists/*

COPY . /opt/sysmill
RUN UV_NO_CACHE=1 sh /opt/sysmill/launch/container/install.sh

ENV FLEX_TEMPLATE_PYTHON_PY_FILE=/opt/sysmill/launch/dataflow/template.py
ENTRYPOINT ["/opt/apache/beam/boot"]
