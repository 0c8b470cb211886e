"""Marketplaces: one module each. All that they send is data, bounded and cleaned."""
