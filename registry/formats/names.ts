export const OCI_FORMATS = ['gilt', 'container-disk', 'lume'] as const;
export type OciFormat = (typeof OCI_FORMATS)[number];

/** `oci`, its other name `gilt`, and `container-disk` are OCI layout archives. `lume` is a bundle's folder. */
export const EXPORT_FORMATS = ['oci', 'gilt', 'container-disk', 'qcow2', 'raw', 'lume'] as const;
export type ExportFormat = (typeof EXPORT_FORMATS)[number];
