-- What the lock script and the latch script share.

local call, pcall_, find = redis.call, redis.pcall, string.find

-- stemOf begins the names of a key's side keys and channels. It goes by the key
-- as it arrives here, which a client's hook may have changed, so that all who
-- share a key share the rest.
local function stemOf(key)
  return key .. (find(key, '{', 1, true) and '{' or '{' .. key) .. '}:redlatch:'
end

-- serveAll runs serve for each of n calls. An error fails only its own call.
local function serveAll(n, serve)
  local replies = {}
  for i = 1, n do
    local ok, reply = pcall(serve, i)
    if not ok then
      reply = {'error', type(reply) == 'table' and reply.err or tostring(reply)}
      if find(reply[2], 'READONLY ', 1, true) or find(reply[2], 'non local key', 1, true) then
        -- As an error of the whole run, this makes go-redis leave a demoted primary.
        return redis.error_reply("READONLY You can't write against a read only replica.")
      end
    end
    replies[i] = reply
  end
  return replies
end
