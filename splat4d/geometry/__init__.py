"""Poses and depth for the videos that come without them."""
