store_backend=$("$store_top/bin/store-backend" --for-init) || return
case $store_backend in *' '*) export STORE_NVIDIA_GPUS="${store_backend#* }" ;; esac
store_backend=${store_backend%% *}
