import { issueGatewayCertificate } from '../certificate.ts';

process.stdout.write(JSON.stringify(await issueGatewayCertificate()));
