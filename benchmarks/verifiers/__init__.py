"""What `ibp` costs, and `crown` beside auto_LiRPA's CROWN."""
