FROM python:3.15.1-slim

COPY pyproject.toml README.md /source/
COPY priorflow /source/priorflow
COPY producers /source/producers
COPY pipeline /source/pipeline
RUN pip install --no-cache-dir /source \
    && useradd --create-home --uid 10001 priorflow \
    && install --directory --owner priorflow /data

# The install is read-only to this user, so compiled code is cached in its home.
USER 10001
ENV HOME=/home/priorflow PYTHONUNBUFFERED=1
WORKDIR /data
ENTRYPOINT ["priorflow"]
CMD ["--help"]
