# fde, with a project expected in /project. From the repository's root:
#
#   docker build -f infra/Dockerfile -t fde .
#
# With --build-arg TEMPORAL=1 it has Temporal's SDK too, for workers and their coordinators.
FROM node:22-bookworm-slim AS build
WORKDIR /opt/fde
COPY . .
# "npm ci" builds dist/ too.
RUN npm ci
ARG TEMPORAL
# Once they are no longer optional or for development, pruning keeps the peer dependencies.
RUN if [ -n "$TEMPORAL" ]; then npm pkg delete devDependencies peerDependenciesMeta; fi \
 && npm prune --omit=dev --ignore-scripts

FROM node:22-bookworm-slim
ARG TEMPORAL
# A worker checks a server's certificate against the system's CA certificates, not Node's.
RUN if [ -n "$TEMPORAL" ]; then \
      apt-get update && apt-get install --yes --no-install-recommends ca-certificates && rm -r /var/lib/apt/lists/*; \
    fi
COPY --from=build /opt/fde/package.json /opt/fde/
COPY --from=build /opt/fde/node_modules /opt/fde/node_modules
COPY --from=build /opt/fde/template /opt/fde/template
COPY --from=build /opt/fde/dist /opt/fde/dist
RUN chmod +x /opt/fde/dist/fde.cjs && ln -s /opt/fde/dist/fde.cjs /usr/local/bin/fde \
 && install -d -o 1000 -g 1000 /project /project/.fde
# By number, so that Kubernetes can tell that it is not root.
USER 1000:1000
WORKDIR /project
ENTRYPOINT ["fde"]
CMD ["schedule"]
