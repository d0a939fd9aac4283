# store_find_certificates PREFIX: set SSL_CERT_FILE if the authorities are not where the prefix's
# OpenSSL seeks them, as in a moved tree. The host's come first, because the host's programs may
# inherit the variable.
store_find_certificates() {
    [ -z "${SSL_CERT_FILE+set}" ] && [ -f "$1/etc/store/certificates" ] || return 0
    IFS= read -r store_bundle <"$1/etc/store/certificates"
    [ ! -f "$store_bundle" ] || return 0
    for store_bundle in /etc/pki/tls/certs/ca-bundle.crt /etc/pki/tls/cert.pem \
        /etc/pki/ca-trust/extracted/pem/tls-ca-bundle.pem /etc/ssl/certs/ca-certificates.crt \
        /etc/ssl/ca-bundle.pem /etc/ssl/cert.pem "$1/ssl/cacert.pem"
    do
        if [ -s "$store_bundle" ]; then
            store_set SSL_CERT_FILE "$store_bundle"
            return 0
        fi
    done
}
