/**
 * The official client's types. It is only a development dependency, so no module whose declarations users load may
 * import this one.
 */
import type * as models from "@kubernetes/client-node/dist/gen/models/all.js";

export type {
  CoreV1Event,
  V1Container,
  V1ContainerState,
  V1Job,
  V1JobSpec,
  V1OwnerReference,
  V1Pod,
  V1PodTemplateSpec,
  V1ResourceRequirements,
  V1Secret,
  V1Service,
} from "@kubernetes/client-node/dist/gen/models/all.js";

/** The client declares classes. Ours are plain objects with the same fields, and so may be spread. */
type Plain<Model> = { [Field in keyof Model]: Model[Field] };

export type V1ObjectMeta = Plain<models.V1ObjectMeta>;
export type V1PodSpec = Plain<models.V1PodSpec>;
