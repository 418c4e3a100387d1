"""Text, places in it, the ops that it holds, and errors."""
