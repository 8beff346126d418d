"""Networks as backbone × neck × head, with their assigners and losses."""
