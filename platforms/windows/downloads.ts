import type { Build } from '../../builders/build.js';
import { type PinnedFile, pinFile } from '../../builders/pinned-file.js';
import { proxyVariables } from '../../builders/step-options.js';
import { GiltError, hasCode, messageOf } from '../../host/errors.js';
import { notify } from '../../host/progress.js';
import type { From, FromIso, WINDOWS_ISOS } from '../../recipes/recipe.js';
import type { Digest } from '../../registry/digest.js';

const MICROSOFT = 'https://software-static.download.prss.microsoft.com/dbazure';

/** Microsoft's 90-day evaluations. The addresses, hashes and sizes are as dockur/windows records them. */
const ISOS: Record<(typeof WINDOWS_ISOS)[number], { url: string; sha256: Digest; bytes: number }> = {
  enterprise: {
    url: `${MICROSOFT}/888969d5-f34g-4e03-ac9d-1f9786c66749/26200.6584.250915-1905.25h2_ge_release_svc_refresh_CLIENTENTERPRISEEVAL_OEMRET_x64FRE_en-us.iso`,
    sha256: 'sha256:a61adeab895ef5a4db436e0a7011c92a2ff17bb0357f58b13bbc4062e535e7b9',
    bytes: 7_092_807_680,
  },
  ltsc: {
    url: `${MICROSOFT}/888969d5-f34g-4e03-ac9d-1f9786c66749/26100.1742.240906-0331.ge_release_svc_refresh_CLIENT_LTSC_EVAL_x64FRE_en-us.iso`,
    sha256: 'sha256:67cec5865eaa037a72ddc633a717a10a2bed50778862267223ddb9c60ef5da68',
    bytes: 5_112_850_432,
  },
  'iot-ltsc': {
    url: `${MICROSOFT}/998969d5-f34g-4e03-ac9d-1f9786c66749/26100.1742.240906-0331.ge_release_svc_refresh_CLIENT_IOT_LTSC_EVAL_x64FRE_en-us.iso`,
    sha256: 'sha256:2cee70bd183df42b92a2e0da08cc2bb7a2a9ce3a3841955a012c0f77aeb3cb29',
    bytes: 5_060_020_224,
  },
};

const NEEDS_DIRECT_ROUTE =
  'Windows activates its evaluation without a proxy. The install fails at its end unless this host reaches the internet directly';

/** As Lima pins it. */
const VIRTIO_WIN = {
  url: 'https://fedorapeople.org/groups/virt/virtio-win/direct-downloads/archive-virtio/virtio-win-0.1.271-1/virtio-win-0.1.271.iso',
  sha256: 'sha256:bbe6166ad86a490caefad438fef8aa494926cb0a1b37fa1212925cfd81656429',
} as const;

/** `beforeDownload` is given the ISO's size, where that is known. */
export async function findIso(
  { iso, sha256, edition }: FromIso,
  build: Build,
  beforeDownload: (bytes?: number) => Promise<void>,
): Promise<PinnedFile> {
  const known = ISOS[iso as keyof typeof ISOS];
  if (!known) return pinFile(iso, sha256, build, beforeDownload);
  // The id of each edition on these discs ends in "Eval", and its name in "Evaluation".
  if (edition && !/^[12]$|eval(uation)?$/i.test(edition)) {
    throw new GiltError('bad-recipe', `The evaluation "${iso}" has no edition "${edition}"`, {
      hint: 'Leave "edition" out, or give an ISO that has this edition.',
    });
  }
  return pinFile(known.url, sha256 ?? known.sha256, build, async () => {
    if (!build.downloadIso) {
      throw new GiltError('usage', 'Installing Windows requires an ISO', {
        hint: "Pass --download-iso to fetch Microsoft's 90-day evaluation (5 to 7 GB) on its terms, or --iso FILE.",
      });
    }
    // A host with a proxy may also have a direct route, so this is no refusal.
    const proxy = Object.keys(proxyVariables(build.host.env)).find((name) => /^http/i.test(name));
    if (proxy) notify(build, `Warning: ${proxy} is set, but ${NEEDS_DIRECT_ROUTE}.`);
    await beforeDownload(known.bytes);
  });
}

export async function findDrivers(from: From, build: Build): Promise<PinnedFile> {
  if ('drivers' in from && from.drivers) return pinFile(from.drivers, undefined, build);
  const file = await pinFile(VIRTIO_WIN.url, VIRTIO_WIN.sha256, build);
  // Its server sometimes answers a program with a web page that checks for bots.
  const explain = (cause: unknown): never => {
    if (!hasCode(cause, 'mismatch', 'download-failed')) throw cause;
    throw new GiltError('download-failed', `Could not get the virtio drivers. ${messageOf(cause)}`, {
      cause,
      hint: 'Download that file in a browser, and give its path as "drivers" under "from" in a recipe.',
    });
  };
  return { ...file, path: () => file.path().catch(explain) };
}
