"""Code bundles: the immutable ConfigMaps from which service pods get their code."""
