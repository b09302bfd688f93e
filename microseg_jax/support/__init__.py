"""What any program needs: errors, files, the console, threads and plug-ins."""
