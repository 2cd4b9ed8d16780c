# The base of every cell: one glibc, with etc/ from this folder. torchmatrix assembles rootfs.tar
# on the host, so no registry is needed. Python and the packages are mounted under /cell when a
# container starts, and the links in /usr/bin lead there.
FROM scratch
ADD rootfs.tar /
