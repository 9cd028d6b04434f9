export {
  Denial,
  type AdmissionRequest,
  type MutationRequest,
  type Mutator,
  type RequestDetails,
  type UserInfo,
  type Validator,
} from './admission.ts';
export type { CertificateFiles, Certificates, IssuedCertificates } from './certificates/options.ts';
export type { Conversion, Converted } from './conversion.ts';
export type * from './registration.ts';
export type { CallContext } from './route.ts';
export {
  Webhooks,
  type ServeOptions,
  type WebhookOptions,
  type WebhookServer,
} from './webhooks.ts';
