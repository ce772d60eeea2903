"""How secrets are recognised: by their shape, or as another spelling of one that is known. No IO."""
