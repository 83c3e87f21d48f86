import type { Context } from '../overlays/context.js';
import type { Login } from '../registry/remote/credentials.js';
import type { ConnectOptions } from '../registry/remote/options.js';

export class Registries {
  readonly #context: Context;

  constructor(context: Context) {
    this.#context = context;
  }

  /** Tries the login, and then keeps it where Docker would: with a credential helper, or in its config file. */
  async login(
    registry: string,
    login: Login,
    options: ConnectOptions = {},
  ): Promise<{ registry: string; stored_in: string }> {
    const [{ parseRegistry }, { checkLogin }, { saveLogin }] = await Promise.all([
      import('../registry/remote/reference.js'),
      import('../registry/remote/session.js'),
      import('../registry/remote/credentials.js'),
    ]);
    const { env } = this.#context.host;
    const parsed = parseRegistry(registry);
    await checkLogin(env, parsed, login, options);
    return { registry: parsed.host, stored_in: await saveLogin(env, parsed.host, login) };
  }

  async logout(registry: string): Promise<{ registry: string; removed: boolean }> {
    const { host } = (await import('../registry/remote/reference.js')).parseRegistry(registry);
    const { removeCredentials } = await import('../registry/remote/credentials.js');
    return { registry: host, removed: await removeCredentials(this.#context.host.env, host) };
  }

  /** Sorted. */
  async tags(repository: string, options: ConnectOptions = {}): Promise<string[]> {
    const reference = (await import('../registry/remote/reference.js')).parseReference(repository);
    const { Repository } = await import('../registry/remote/repository.js');
    await using opened = await Repository.open(this.#context.host.env, reference, 'pull', options);
    return await opened.tags();
  }
}
