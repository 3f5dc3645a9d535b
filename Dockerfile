FROM python:3.12-slim

ENV PYTHONUNBUFFERED=1 PIP_NO_CACHE_DIR=1 COLONOQ_DATA_DIR=/data HF_HOME=/weights
COPY requirements.txt /source/
RUN pip install --no-deps -r /source/requirements.txt
COPY . /source
RUN pip install --no-deps /source \
    && rm -r /source \
    && useradd --uid 1000 --create-home colonoq \
    && install -d -o colonoq -m 700 /data /weights
# docker-compose.yml mounts the host's zone there. Without one ColonoQ refuses, rather than use UTC.
ENV TZ=:/run/host/localtime
USER 1000
EXPOSE 8000
ENTRYPOINT ["colonoq"]
