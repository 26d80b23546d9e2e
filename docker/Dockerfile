# An image for a cluster's hosts. It has Node, your project's packages and libtorch. Your code travels with each job.
# Build it in your project's folder:
#
#   docker build -f node_modules/torch-distributor/docker/Dockerfile -t trainer .
#   docker build -f node_modules/torch-distributor/docker/Dockerfile -t trainer --build-arg VARIANT=cuda .

ARG NODE_VERSION=22

FROM node:${NODE_VERSION}-bookworm AS build
# Set-up compiles the addon where no prebuilt one fits, as for CUDA. This base has the compiler, but no CMake.
RUN apt-get update && apt-get install --yes --no-install-recommends cmake
WORKDIR /app
# The tarballs are for packages that were installed from a file in the project's folder.
COPY package.json package-lock.json *.tgz ./
RUN npm ci --omit=dev
# cpu or cuda. CUDA's libraries come with libtorch, and the host provides the driver, so neither needs a CUDA base image.
ARG VARIANT=cpu
RUN npx torch-distributor setup --in-project --${VARIANT}

FROM node:${NODE_VERSION}-bookworm-slim
WORKDIR /app
COPY --from=build /app /app
# NVIDIA's container runtime reads the first. Other platforms, such as GKE, mount the driver under /usr/local/nvidia.
ENV NVIDIA_DRIVER_CAPABILITIES=compute,utility
ENV LD_LIBRARY_PATH=/usr/local/nvidia/lib64
ENV PATH=/app/node_modules/.bin:/usr/local/nvidia/bin:${PATH}
# The base's "node" user, by number, which Kubernetes' runAsNonRoot can check.
USER 1000
CMD ["torch-distributor", "doctor"]
