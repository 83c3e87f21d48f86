import type { Build } from '../../builders/build.js';
import { type PinnedFile, pinFile } from '../../builders/pinned-file.js';
import { GiltError } from '../../host/errors.js';
import type { From, FromIso, WINDOWS_ISOS } from '../../recipes/recipe.js';
import type { Digest } from '../../registry/digest.js';

const MICROSOFT = 'https://software-static.download.prss.microsoft.com/dbazure';

/** Microsoft's 90-day evaluations. The addresses and hashes are as dockur/windows records them. */
const ISOS: Record<(typeof WINDOWS_ISOS)[number], { url: string; sha256: Digest }> = {
  enterprise: {
    url: `${MICROSOFT}/888969d5-f34g-4e03-ac9d-1f9786c66749/26200.6584.250915-1905.25h2_ge_release_svc_refresh_CLIENTENTERPRISEEVAL_OEMRET_x64FRE_en-us.iso`,
    sha256: 'sha256:a61adeab895ef5a4db436e0a7011c92a2ff17bb0357f58b13bbc4062e535e7b9',
  },
  ltsc: {
    url: `${MICROSOFT}/888969d5-f34g-4e03-ac9d-1f9786c66749/26100.1742.240906-0331.ge_release_svc_refresh_CLIENT_LTSC_EVAL_x64FRE_en-us.iso`,
    sha256: 'sha256:67cec5865eaa037a72ddc633a717a10a2bed50778862267223ddb9c60ef5da68',
  },
  'iot-ltsc': {
    url: `${MICROSOFT}/998969d5-f34g-4e03-ac9d-1f9786c66749/26100.1742.240906-0331.ge_release_svc_refresh_CLIENT_IOT_LTSC_EVAL_x64FRE_en-us.iso`,
    sha256: 'sha256:2cee70bd183df42b92a2e0da08cc2bb7a2a9ce3a3841955a012c0f77aeb3cb29',
  },
};

/** As Lima pins it. */
const VIRTIO_WIN = {
  url: 'https://fedorapeople.org/groups/virt/virtio-win/direct-downloads/archive-virtio/virtio-win-0.1.271-1/virtio-win-0.1.271.iso',
  sha256: 'sha256:bbe6166ad86a490caefad438fef8aa494926cb0a1b37fa1212925cfd81656429',
} as const;

export async function findIso({ iso, sha256 }: FromIso, build: Build): Promise<PinnedFile> {
  const known = ISOS[iso as keyof typeof ISOS];
  if (!known) return pinFile(iso, sha256, build);
  const file = await pinFile(known.url, sha256 ?? known.sha256, build);
  const path = async (): Promise<string> => {
    if (build.downloadIso || (await build.downloads.find(file.digest))) return file.path();
    throw new GiltError('usage', 'Installing Windows takes an ISO', {
      hint: "Pass --download-iso to fetch Microsoft's 90-day evaluation (5 to 7 GB) on its terms, or --iso FILE.",
    });
  };
  return { ...file, path };
}

export function findDrivers(from: From, build: Build): Promise<PinnedFile> {
  const given = 'drivers' in from && from.drivers;
  return given ? pinFile(given, undefined, build) : pinFile(VIRTIO_WIN.url, VIRTIO_WIN.sha256, build);
}
