"""The electrical description of a power grid."""
