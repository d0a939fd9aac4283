if ($?STORE_KERNEL_CACHE) then
    if (${%STORE_KERNEL_CACHE}) then
        setenv @name@ ${STORE_KERNEL_CACHE:q}/@name@
        /bin/mkdir -p -- ${@name@:q}
    endif
endif
