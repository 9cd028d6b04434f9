import type { ConversionRegistration } from 'coppice/controller';
import { crdOf, describeKind, groupOf } from 'coppice/kube';
import type { CustomKind, CustomResourceDefinition } from 'coppice/kube';

/** The operator's conversion webhooks, and the Service that leads to them. */
export interface Conversions {
  registrations: readonly ConversionRegistration[];
  service: { namespace: string; name: string };
}

/**
 * The given CRDs, and one for each kind that has none among them. A kind with several versions needs
 * its CRD or its `conversions`, whose hub is then the version that is stored. Throws if it has
 * neither, and if a version that the operator must convert has no conversion.
 */
export function crdsOf(
  { kinds, crds }: { kinds: readonly CustomKind[]; crds: readonly CustomResourceDefinition[] },
  conversions?: Conversions,
): CustomResourceDefinition[] {
  const names = crds.map(({ metadata }) => metadata.name);
  const repeated = names.find((name, index) => names.indexOf(name) !== index);
  if (repeated) throw new Error(`the CRD ${repeated} is exported twice`);
  const made = [...Map.groupBy(kinds, ({ plural, group }) => `${plural}.${group}`)]
    .filter(([name]) => !names.includes(name))
    .map(([name, versions]) => makeCrd(name, versions, conversions));
  return [...crds, ...made].map((crd) => (conversions ? convertedBy(conversions, crd) : crd));
}

function makeCrd(name: string, versions: CustomKind[], conversions?: Conversions) {
  const [only, another] = versions;
  if (only && !another) return crdOf(only);
  const hubs = conversions?.registrations.map(({ hub }) => describeKind(hub));
  const hub = versions.find((version) => hubs?.includes(describeKind(version)));
  if (!hub || !conversions) {
    throw new Error(`${name} has several versions; export its CRD, made with crdOf, as well`);
  }
  const spokes = versions.filter((version) => version !== hub);
  return crdOf([hub, ...spokes], { conversion: { service: conversions.service } });
}

/** Points the CRD at the Service, if it names one and the operator is what converts its kind. */
function convertedBy(
  { registrations, service }: Conversions,
  given: CustomResourceDefinition,
): CustomResourceDefinition {
  const crd = structuredClone(given);
  const { group, names, versions, conversion } = crd.spec;
  const clientConfig = conversion?.webhook?.clientConfig;
  const converted = registrations
    .flatMap(({ hub, spoke }) => [hub, spoke])
    .filter(({ apiVersion, kind }) => groupOf(apiVersion) === group && kind === names.kind)
    .map(({ apiVersion }) => apiVersion);
  if (!clientConfig?.service) return given;
  if (converted.length === 0 && clientConfig.service.name !== service.name) return given;

  const missing = versions.find(({ name }) => !converted.includes(`${group}/${name}`));
  if (missing && versions.length > 1) {
    throw new Error(
      `no conversion is registered for ${missing.name} of ${crd.metadata.name}; call webhooks.convert`,
    );
  }
  clientConfig.service = { ...service, path: '/convert' };
  return crd;
}

/** Whether the API server calls `service` to convert the CRD's objects. */
export function isConvertedBy(service: Conversions['service'], crd: CustomResourceDefinition) {
  const { namespace, name } = crd.spec.conversion?.webhook?.clientConfig?.service ?? {};
  return namespace === service.namespace && name === service.name;
}
