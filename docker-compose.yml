# A Spark cluster and an S3 server, for trying sparktfr out. The keys are not secret.
#
#   docker compose run --build --rm convert    # converts a table into the bucket, reads it back
#   docker compose down --volumes
name: sparktfr

x-keys: &keys
  AWS_ACCESS_KEY_ID: sparktfr
  AWS_SECRET_ACCESS_KEY: sparktfr-example

x-spark: &spark
  build: .
  init: true
  environment:
    <<: *keys
    AWS_ENDPOINT_URL: http://s3:8333
    AWS_REGION: us-east-1
    AWS_EC2_METADATA_DISABLED: "true"
    SPARK_MASTER_OPTS: -Dspark.master.rest.enabled=false

x-worker: &worker
  <<: *spark
  command: >
    spark-class org.apache.spark.deploy.worker.Worker spark://master:7077
    --cores 1 --memory 1g --work-dir /tmp/worker
  depends_on:
    master:
      condition: service_healthy

services:
  s3:
    image: chrislusf/seaweedfs:4.18
    command: >
      server -s3 -dir=/data -ip=s3 -ip.bind=0.0.0.0 -s3.port=8333 -s3.port.iceberg=0
      -master.telemetry=false -master.volumePreallocate=false -master.volumeSizeLimitMB=256
      -volume.max=32
    environment: *keys
    ports:
      - 127.0.0.1:8333:8333
    volumes:
      - buckets:/data

  master:
    <<: *spark
    command: >
      spark-class org.apache.spark.deploy.master.Master --host master --port 7077 --webui-port 8080
    healthcheck:
      test: [CMD, python, -c, "import socket; socket.create_connection(('master', 7077))"]
      interval: 3s
      retries: 40
    ports:
      - 127.0.0.1:8080:8080

  worker-1: *worker
  worker-2: *worker

  convert:
    <<: *spark
    command:
      - sh
      - -ec
      - |
        python examples/sample_table.py s3://demo/table.parquet
        spark-submit --master spark://master:7077 jobs/parquet_to_tfrecord.py \
          s3://demo/table.parquet s3://demo/records --shards 4 --compression gzip --mode overwrite
        spark-submit --master spark://master:7077 examples/show.py s3://demo/records
    depends_on: [s3, worker-1, worker-2]

volumes:
  buckets:
