"""Real connections of TLS for the tests."""

import datetime
import ssl

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import rsa

HOST = "shop.test"


def certificate(folder):
    """One file with the key and the certificate, which clients can trust as it is."""
    key, name = rsa.generate_private_key(65537, 2048), x509.Name.from_rfc4514_string(f"CN={HOST}")
    now, day = datetime.datetime.now(datetime.UTC), datetime.timedelta(days=1)
    builder = x509.CertificateBuilder(name, name, key.public_key(), 1, now - day, now + day)
    made = builder.add_extension(x509.SubjectAlternativeName([x509.DNSName(HOST)]), False).sign(key, hashes.SHA256())
    pem, path = serialization.Encoding.PEM, folder / "site.pem"
    secret = key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    path.write_bytes(secret + made.public_bytes(pem))
    return path


def server_context(pem, newest=ssl.TLSVersion.TLSv1_3):
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(pem)
    context.maximum_version = newest
    return context


def secured(site, pem, newest=ssl.TLSVersion.TLSv1_3):
    """Makes a Site that has not been entered speak TLS."""
    server = site._server
    server.socket = server_context(pem, newest).wrap_socket(server.socket, True, do_handshake_on_connect=False)
    site.url = f"https://{HOST}:{site.port}"
    return site
