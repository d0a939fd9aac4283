if (! $?store_list_@name@) then
    if (! $?@name@) setenv @name@ '@system@'
    set store_list_@name@ = ${@name@:q}
    set store_lists = ($store_lists @name@)
endif
if (${%store_list_@name@}) set store_list_@name@ = :${store_list_@name@:q}
set store_list_@name@ = @items@${store_list_@name@:q}
