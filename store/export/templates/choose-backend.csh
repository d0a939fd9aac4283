set store_backend = (`${store_top:q}/bin/store-backend --for-init`)
if ($#store_backend == 0) exit 2
if ($#store_backend == 2) setenv STORE_NVIDIA_GPUS $store_backend[$#store_backend]
