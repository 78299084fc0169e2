"""`arena verify` checks that a published folder is consistent, using nothing but the folder."""
