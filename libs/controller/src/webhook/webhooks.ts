import {
  groupOf,
  type Environment,
  type Kind,
  type KubeClient,
  type KubeObject,
  type Unstructured,
} from 'coppice/kube';
import { createTelemetry, parseAddress, type Address, type Telemetry } from 'coppice/telemetry';
import { mutatingHandler, validatingHandler } from './admission-review.ts';
import type { Mutator, Validator } from './admission.ts';
import { watchCertificate } from './certificates/watcher.ts';
import {
  validateCertificateOptions,
  requirePositive,
  type Certificates,
} from './certificates/options.ts';
import { Converter, type Conversion } from './conversion.ts';
import { Dispatcher } from './dispatch.ts';
import { startHttpsServer } from './https-server.ts';
import type {
  AdmissionOptions,
  AdmissionRegistration,
  WebhookRegistration,
} from './registration.ts';
import type { Route } from './route.ts';

export interface WebhookOptions {
  /** By default the variable WEBHOOK_ADDRESS, or else `:9443`. */
  address?: string | Address;
  /** Files that something else renews, or a Secret in which the server keeps its own. */
  certificates: Certificates;
  /** The largest admission request: 7 MiB by default, room for two objects of the largest size. */
  maxBodyBytes?: number;
  /** The largest conversion request, which can contain a whole list: 64 MiB by default. */
  maxConversionBytes?: number;
  /** How long a call may take: 30 s by default, the longest that the API server ever waits. */
  timeoutMs?: number;
}

export interface ServeOptions {
  client: KubeClient;
  /** Where the Secret and the Service are: the client's namespace by default. */
  namespace?: string;
  telemetry?: Partial<Telemetry>;
  /** Where WEBHOOK_ADDRESS is read: the process's environment by default. */
  env?: Environment;
  /** Cancels the wait for a first certificate. It does not stop a server that has started. */
  signal?: AbortSignal;
  /**
   * Whose limit a handler's lists count against. By default each namespace is its own tenant.
   *
   * @internal
   */
  tenantOf?: (namespace: string) => string;
}

/** A running webhook server. Disposing of it lets the calls in progress finish. */
export interface WebhookServer extends AsyncDisposable {
  readonly port: number;
}

const mebibyte = 2 ** 20;

/**
 * Validating, mutating and conversion webhooks. They use no cache, so they answer for the whole
 * cluster whatever the operator's scope. Give them to an `Operator`, or call `serve`. The
 * constructor throws an error that names the first invalid option.
 */
export class Webhooks {
  readonly #options: Required<Omit<WebhookOptions, 'address'>> & { address?: Address };
  readonly #routes = new Map<string, Route>();
  readonly #registrations: WebhookRegistration[] = [];
  #converter: Converter | undefined;

  constructor(options: WebhookOptions) {
    const { address, certificates, timeoutMs = 30_000 } = options;
    const { maxBodyBytes = 7 * mebibyte, maxConversionBytes = 64 * mebibyte } = options;
    const limits = { maxBodyBytes, maxConversionBytes, timeoutMs };
    requirePositive(limits);
    validateCertificateOptions(certificates);
    this.#options = {
      ...limits,
      certificates,
      address: typeof address === 'string' ? parseAddress(address, 'the webhook address') : address,
    };
  }

  /** Where the certificate comes from, which decides the rights that the server needs. */
  get certificates(): Certificates {
    return this.#options.certificates;
  }

  /** The address that the options give, if they give one. */
  get address(): Address | undefined {
    return this.#options.address;
  }

  /** What has been given to `validate`, `mutate` and `convert`, in order. */
  get registrations(): readonly WebhookRegistration[] {
    return this.#registrations;
  }

  /**
   * Validates one kind, by default on controller-runtime's path, `/validate-GROUP-VERSION-KIND`.
   * Given a path in place of a kind, it validates whatever is sent there. A last segment of `*`
   * stands for any, which is kept out of logs and metrics. Throws a `TypeError` if the
   * path is invalid or already has a webhook.
   */
  validate<T extends KubeObject = Unstructured>(
    target: Kind<T> | `/${string}`,
    validator: Validator<T>,
    options: AdmissionOptions = {},
  ): this {
    const kind = typeof target === 'string' ? undefined : target;
    const path = options.path ?? pathOf('validate', target);
    const answer = validatingHandler(kind, validator);
    return this.#addAdmission({ ...options, type: 'validating', kind, path }, answer);
  }

  /** Like `validate`, on `/mutate-GROUP-VERSION-KIND`. Only creates and updates reach `mutator`. */
  mutate<T extends KubeObject = Unstructured>(
    target: Kind<T> | `/${string}`,
    mutator: Mutator<T>,
    options: AdmissionOptions = {},
  ): this {
    const kind = typeof target === 'string' ? undefined : target;
    const path = options.path ?? pathOf('mutate', target);
    const answer = mutatingHandler(kind, mutator);
    return this.#addAdmission({ ...options, type: 'mutating', kind, path }, answer);
  }

  /**
   * Converts between two versions of a kind, on `/convert`. Call it once for each version but the
   * hub. Throws a `TypeError` if they are not two versions of one kind, if the kind has another
   * hub, or if they already have a conversion.
   */
  convert<Hub extends KubeObject, Spoke extends KubeObject>(
    hub: Kind<Hub>,
    spoke: Kind<Spoke>,
    conversion: Conversion<Hub, Spoke>,
  ): this {
    if (!this.#converter) {
      const converter = new Converter();
      this.#add('/convert', converter.answer.bind(converter), this.#options.maxConversionBytes);
      this.#converter = converter;
    }
    this.#converter.add(hub, spoke, conversion);
    this.#registrations.push({ type: 'conversion', hub, spoke });
    return this;
  }

  /**
   * Resolves once it has a certificate and is listening. Rejects if it has no certificate after 30
   * s, if it cannot listen on the address, or if the signal aborts first.
   */
  async serve({
    client,
    namespace = client.namespace,
    env = process.env,
    ...options
  }: ServeOptions): Promise<WebhookServer> {
    const { certificates, timeoutMs } = this.#options;
    const { tenantOf = (it: string) => it } = options;
    const address = this.address ?? parseAddress(env.WEBHOOK_ADDRESS ?? ':9443', 'WEBHOOK_ADDRESS');
    const telemetry = createTelemetry(options.telemetry);
    await using stack = new AsyncDisposableStack();
    const certificate = stack.use(
      await watchCertificate(certificates, { client, namespace, telemetry }, options.signal),
    );
    const dispatcher = stack.use(
      new Dispatcher({ routes: this.#routes, timeoutMs, client, tenantOf, telemetry }),
    );
    const server = stack.use(
      await startHttpsServer({
        address,
        timeoutMs,
        keyPair: certificate.initial,
        log: telemetry.log,
        handle: (request, response) => dispatcher.handle(request, response),
      }),
    );
    certificate.start((keyPair) => server.setKeyPair(keyPair));
    const { port } = server;
    telemetry.log.info({ port, paths: [...this.#routes.keys()] }, 'serving webhooks');
    const running = stack.move();
    return { port, [Symbol.asyncDispose]: () => running.disposeAsync() };
  }

  #addAdmission(registration: AdmissionRegistration, answer: Route['answer']): this {
    this.#add(registration.path, answer, this.#options.maxBodyBytes);
    this.#registrations.push(registration);
    return this;
  }

  #add(path: string, answer: Route['answer'], maxBodyBytes: number): void {
    if (!/^(\/[a-z0-9]([-a-z0-9.]*[a-z0-9])?)+(\/\*)?$/.test(path)) {
      throw new TypeError(`${JSON.stringify(path)} is not a webhook path such as "/validate-pods"`);
    }
    if (this.#routes.has(path)) throw new TypeError(`there is a webhook on ${path} already`);
    this.#routes.set(path, { answer, maxBodyBytes });
  }
}

function pathOf(verb: string, target: Kind<KubeObject> | string): string {
  if (typeof target === 'string') return target;
  const group = groupOf(target.apiVersion).replaceAll('.', '-');
  const version = target.apiVersion.replace(/.*\//, '');
  return `/${verb}-${group}-${version}-${target.kind.toLowerCase()}`;
}
