# The server, with the conventions of TensorFlow Serving's image. This file has not been built or run.
#
#   docker build -t thaw .
#   docker run -p 8501:8501 -v /models/mine:/models/model thaw

FROM debian:12 AS build
WORKDIR /thaw
COPY . .
RUN scripts/install-packages.sh build serve && make deb

FROM debian:12-slim
COPY --from=build /thaw/build/dist/*.deb /tmp/
RUN apt-get update && apt-get install -y --install-recommends /tmp/*.deb && rm -rf /tmp/*.deb /var/lib/apt/lists
USER nobody
ENV MODEL_NAME=model MODEL_BASE_PATH=/models
EXPOSE 8500 8501
ENTRYPOINT ["sh", "-c", "exec thaw serve --host=0.0.0.0 --port=8500 --rest_api_port=8501 \
  --model_name=\"$MODEL_NAME\" --model_base_path=\"$MODEL_BASE_PATH/$MODEL_NAME\" \"$@\"", "thaw"]
