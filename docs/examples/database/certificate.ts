// As `coppice types` writes it, but with only the fields that this operator uses.
import * as kube from 'coppice/kube';

export type Certificate = kube.KubeObject & {
  spec: {
    secretName: string;
    dnsNames?: string[];
    issuerRef: {
      name: string;
      kind?: string;
    };
  };
};
export const Certificate = kube.kindOf<Certificate>('cert-manager.io/v1', 'Certificate');
