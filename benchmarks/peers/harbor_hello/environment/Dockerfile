FROM localhost/vercel-eval-base
