"""Jobs: how they are planned, launched, run on Ray and recorded."""
