import type { Duplex } from 'node:stream';

/** What installing an operating system may need from the caller. */
export interface InstallOptions {
  /** Lets gilt download an ISO that the recipe names by its edition. */
  downloadIso?: boolean;
  /** Asked before anything under that licence is downloaded. Without it, no licence is accepted. */
  acceptLicence?(name: string, text: string): Promise<boolean>;
  /** Gets a way to the installer's screen, in the VNC protocol, for as long as the result is not disposed of. */
  watchScreen?(connect: () => Promise<Duplex>, usualPort: number): Promise<Disposable>;
}
