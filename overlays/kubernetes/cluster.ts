import { setTimeout as sleep } from 'node:timers/promises';
import {
  ApiException,
  CoreV1Api,
  createConfiguration,
  type KubeConfig,
  type Middleware,
  ServerConfiguration,
} from '@kubernetes/client-node';
import { GiltError, hasCode, messageOf } from '../../host/errors.js';
import { loadKubeconfig } from './kubeconfig.js';
import type { KubernetesOptions } from './types.js';

export const REQUEST_TIMEOUT_MS = 30_000;
/** Requests under way at once for many overlays. */
export const PARALLEL_REQUESTS = 16;
const ATTEMPTS = 8;

const withDeadline: Middleware = {
  async pre(request) {
    request.setSignal(AbortSignal.timeout(REQUEST_TIMEOUT_MS));
    return request;
  },
  post: async (response) => response,
};

/** One namespace of one cluster. Its failures come out as gilt's errors, in Kubernetes' words. */
export class Cluster {
  readonly config: KubeConfig;
  readonly server: string;
  readonly namespace: string;
  readonly #core: CoreV1Api;

  constructor(env: NodeJS.ProcessEnv, { context, namespace }: KubernetesOptions) {
    this.config = loadKubeconfig(env, context);
    this.server = this.config.getCurrentCluster()?.server as string;
    this.namespace = namespace ?? (this.config.getContextObject(this.config.currentContext)?.namespace || 'default');
    if (!/^[a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?$/.test(this.namespace)) {
      throw new GiltError('usage', `${JSON.stringify(this.namespace)} is not a valid namespace`, {
        hint: 'Use up to 63 lower-case letters, digits and dashes.',
      });
    }
    this.#core = new CoreV1Api(
      createConfiguration({
        baseServer: new ServerConfiguration(this.server, {}),
        authMethods: { default: this.config },
        promiseMiddleware: [withDeadline],
      }),
    );
  }

  /** `what` completes "Could not …". */
  async request<T>(what: string, send: (core: CoreV1Api, namespace: string) => Promise<T>): Promise<T> {
    for (let attempt = 1; ; attempt++) {
      try {
        return await send(this.#core, this.namespace);
      } catch (error) {
        if (!(error instanceof ApiException)) throw this.unreachable(error);
        // A busy server turns a request away before it has any effect.
        if (error.code !== 429 || attempt === ATTEMPTS) throw refusal(what, error.code, error.body);
        await sleep(attempt * 1000 * (0.5 + Math.random()));
      }
    }
  }

  /** Nothing when the object is not there. */
  find<T>(what: string, send: (core: CoreV1Api, namespace: string) => Promise<T>): Promise<T | undefined> {
    return unless(this.request(what, send), 'not-found');
  }

  unreachable(cause: unknown): GiltError {
    const reason = (cause as Error).name === 'AbortError' ? 'it did not answer in time' : messageOf(cause);
    return new GiltError(
      'cluster',
      `Could not reach the cluster at ${this.server}: ${reason.replace(/^request to .*?reason: /, '')}`,
      {
        hint: 'See whether this works: kubectl get pods',
        cause,
      },
    );
  }
}

/** Takes these failures for having no result. */
export function unless<T>(work: Promise<T>, ...codes: string[]): Promise<T | undefined> {
  return work.catch((error) => (hasCode(error, ...codes) ? undefined : Promise.reject(error)));
}

export function refusal(what: string, status: number, body: unknown): GiltError {
  const reason = reasonIn(body) ?? `the cluster answered ${status}`;
  const message = `Could not ${what}: ${reason}`;
  if (status === 401) return new GiltError('denied', message, { hint: "The kubeconfig's login was refused." });
  if (status === 403) {
    // A quota and an admission policy also answer with 403.
    const hint = reason.includes(' cannot ')
      ? "deploy/rbac.yaml in gilt's package has the rights that it needs."
      : undefined;
    return new GiltError('denied', message, { hint });
  }
  return new GiltError(status === 404 ? 'not-found' : status === 409 ? 'conflict' : 'cluster', message);
}

function reasonIn(body: unknown): string | undefined {
  try {
    return (typeof body === 'string' ? JSON.parse(body) : body).message;
  } catch {
    // A proxy's page says no more than its status.
    return undefined;
  }
}
