# Grows the root partition and its file system to the end of the disk.
echo ', +' | sfdisk --quiet --no-reread --no-tell-kernel -N 1 /dev/vda
partx --update /dev/vda
resize2fs /dev/vda1
