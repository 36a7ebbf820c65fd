"""`profile`: what a kernel costs, and which of its lines the time goes to."""
