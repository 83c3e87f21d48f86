import type { CallOptions } from '../../host/progress.js';
export interface ConnectOptions extends CallOptions {
  /** Speak HTTP without TLS. A registry on loopback needs no such option. */
  plainHttp?: boolean;
  /** A PEM file with a further certificate authority to trust. */
  caFile?: string;
}
