"""What a support costs in bits: the coding schemes of Huang, Zhang and Metaxas (2011)."""
